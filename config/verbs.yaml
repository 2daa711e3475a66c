# margay-nf on a DPU, with two lcores, and margay-host on a GPU server, linked by RDMA.
# docs/configuration.md lists every key.
#
# Make the key once, and put it beside this file on both machines:
#   (umask 077; openssl rand -hex 32 > margay.key)
# yaml-language-server: $schema=margay.schema.json
version: 1
idle: poll                     # the lcores have their cores to themselves

network:
  address: 198.18.0.2/24       # where clients send
  port: 0                      # the DPDK port, by number or device name
  allow: [198.18.0.0/15]       # other clients get no answer

hosts:
  - name: gpu0
    link: verbs
    endpoint: 198.19.0.1:7471  # the address of the GPU server's RDMA interface
    backend: cuda
    device: 0
    key_file: margay.key       # at least 16 characters; surrounding white space is ignored

services:
  - name: echo
    udp_port: 11111
    kernel: echo
    framing: sockperf
    idempotent: true           # may run once more elsewhere if its host is lost
  - name: hello
    udp_port: 11112
    kernel: hello
    framing: margay
    timeout: 100ms

# RSS spreads clients over both queues, so each group needs a ring for every service.
groups:
  - lcore: 0                   # EAL must have both lcores: margay-nf -l 0-1 ...
    queue: 0
    rings: &rings
      - {service: echo, host: gpu0, count: 4, bytes: 1MiB}
      - {service: hello, host: gpu0}
  - lcore: 1
    queue: 1
    rings: *rings              # the same again, with workers of its own
