sudo -u channelsvc channelsvc-manage db sync
