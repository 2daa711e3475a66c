# A name server that gives every name one address. With dns.so beside this file:
#
#   margay serve dns.yaml
#   dig @127.0.0.1 -p 5300 +tcp example.test
version: 1
network: {stack: linux, address: 127.0.0.1}
hosts:
  - {name: gpu0, link: shm, endpoint: gpu0.sock}  # for a plug-in from g++, add `backend: cpu`
services:
  - name: dns
    udp_port: 5300
    tcp_port: 5300
    framing: raw
    length_bytes: 2
    max_request: 4096
    kernel: ./dns.so
    args: {address: 192.0.2.1, ttl: 60}
