openstack user create --domain default --password CHANNEL_PASS channelsvc
openstack role add --project service --user channelsvc service
openstack service create --name channelsvc channel
openstack endpoint create --region RegionOne channel public PUBLIC_URL
openstack endpoint create --region RegionOne channel internal INTERNAL_URL
openstack quota set --ports -1 service
