sudo -u channelsvc channelsvc-status upgrade check
