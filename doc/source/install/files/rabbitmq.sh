rabbitmqctl add_user channelsvc RABBIT_PASS
rabbitmqctl set_permissions -p / channelsvc '.*' '.*' '.*'
