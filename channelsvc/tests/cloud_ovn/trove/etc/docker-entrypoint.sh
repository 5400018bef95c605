#!/bin/sh -e
# As in MariaDB's image: make the data directory, then run the server.
mariadb-install-db --no-defaults --datadir=/var/lib/mysql/data --skip-test-db \
    --auth-root-authentication-method=normal --innodb-log-file-size=8M
echo "ALTER USER root@localhost IDENTIFIED BY '$MYSQL_ROOT_PASSWORD';" \
    >/var/run/mysqld/init.sql
exec mariadbd "$@" --init-file=/var/run/mysqld/init.sql
