#cloud-config
bootcmd:
  - |
    if lines=$(curl -fsS --noproxy '*' --max-time 10 --retry 30 \
        --retry-max-time 30 --retry-connrefused \
        http://169.254.169.254:9797/hosts); then
      sed -i '/ # channel$/d' /etc/hosts
      echo "$lines" | sed -n 's/..*/& # channel/p' >> /etc/hosts
    fi
