systemctl restart channelsvc-conductor
systemctl try-restart channelsvc-api
