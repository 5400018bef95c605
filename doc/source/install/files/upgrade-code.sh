/opt/channelsvc/bin/pip install -c constraints.txt '.[mysql]'
ln -sf /opt/channelsvc/bin/channelsvc-* /usr/local/bin/
