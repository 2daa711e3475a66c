# margay-nf and margay-host on one machine, linked by shared memory. It needs no RDMA NIC and no GPU.
# docs/configuration.md lists every key.
# yaml-language-server: $schema=margay.schema.json
version: 1
metrics: 127.0.0.1:9464   # for Prometheus and `margay top`

network:
  address: 198.18.0.2/24  # where clients send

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

# With no `groups`, the main lcore feeds one worker for each service.
