systemctl reload channelsvc-relay
systemctl restart channelsvc-agent
systemctl try-restart channelsvc-bridge
