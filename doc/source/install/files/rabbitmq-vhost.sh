rabbitmqctl add_vhost channelsvc
rabbitmqctl set_permissions -p channelsvc channelsvc '.*' '.*' '.*'
