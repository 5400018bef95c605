"""Two networks, as a static inventory file has them."""

BLUE_ID = "7c1f0a52-5d0e-4f0b-9c55-0d6f5d1f8a01"
RED_ID = "7c1f0a52-5d0e-4f0b-9c55-0d6f5d1f8a02"
PORT_ID = "0b9d6c3e-1f5a-4c7e-8a42-6a0c2f3d9b11"
BLUE = f"""\
networks:
  - id: {BLUE_ID}
    name: blue
    project_id: 007
    namespace: blue-gw
    ports:
      - id: {PORT_ID}
        fixed_ips: [10.0.0.10]
        mac_address: 52:54:00:12:34:56
        port_security_enabled: false
        allowed_address_pairs: [10.0.0.99, 10.1.0.0/16]
"""
RED = f"""\
  - id: {RED_ID}
    name: red
    project_id: bob
    namespace: red-gw
"""
