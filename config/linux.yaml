# Two services on Linux's own network stack. It needs no privilege, DPDK, RDMA NIC or GPU.
# Run it with `margay serve config/linux.yaml`. docs/configuration.md lists every key.
# yaml-language-server: $schema=margay.schema.json
version: 1
metrics: 127.0.0.1:9464   # for Prometheus and `margay top`

network:
  stack: linux
  address: 127.0.0.1      # or [0.0.0.0, "::"] for every address of this machine

hosts:
  - name: gpu0
    link: shm
    endpoint: gpu0.sock   # beside this file
    backend: auto         # the GPU if there is one, else CPU threads

services:
  - name: echo
    udp_port: 11111
    kernel: echo
    framing: sockperf
  - name: hello
    udp_port: 11112
    kernel: hello
    framing: margay
