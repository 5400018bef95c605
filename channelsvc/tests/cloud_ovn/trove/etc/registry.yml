version: 0.1
storage:
  inmemory: {}
http:
  addr: 192.0.2.10:5000
