#!/bin/sh
exec mariadb-admin --no-defaults --socket=/var/run/mysqld/mysqld.sock ping
