install -m 644 etc/systemd/*.service /etc/systemd/system/
install -Dm 644 etc/systemd/sysusers.conf /etc/sysusers.d/channelsvc.conf
install -Dm 644 etc/systemd/tmpfiles.conf /etc/tmpfiles.d/channelsvc.conf
install -Dm 644 etc/logrotate/channelsvc /etc/logrotate.d/channelsvc
systemd-sysusers channelsvc.conf
systemd-tmpfiles --create channelsvc.conf
systemctl daemon-reload
