# margay-nf on a BlueField's Arm cores, and margay-host on the server that holds the card and the GPU.
# docs/bluefield.md sets both up. Put this file and the key on each:
#   (umask 077; openssl rand -hex 32 > margay.key)
# yaml-language-server: $schema=margay.schema.json
version: 1
idle: poll                     # the lcores have their cores to themselves

network:
  address: 198.18.0.2/24       # where clients send; the kernel's interface has it too, and answers ARP
  port: 0                      # the one device that EAL gets with -a
  allow: [198.18.0.0/24]       # other clients get no answer
  # isolate: off               # for a function that serves margay alone, with no address in the kernel
  # vlan: 100                  # when clients' frames carry this 802.1Q tag

hosts:
  - name: gpu0
    link: verbs
    endpoint: 198.19.0.1:7471  # the server's address on the card
    backend: cuda
    key_file: margay.key
    # rdma:
    #   rings_in: pinned       # for a GPU without GPUDirect RDMA
    #   traffic_class: 106     # DSCP 26 with ECN, if that is your fabric's class for RoCE

services:
  - {name: echo, udp_port: 11111, kernel: echo, framing: sockperf}
  - {name: raw, udp_port: 9, kernel: echo, framing: raw}  # for packet generators

# Cores 0 and 1 stay with Linux and Open vSwitch: margay-nf -l 2-3 ...
groups:
  - lcore: 2
    queue: 0
    # udp_ports: [11111]       # steers that service to this queue in hardware, in place of RSS
    rings: &rings
      - {service: echo, host: gpu0, count: 4}
      - {service: raw, host: gpu0, count: 4}
  - lcore: 3
    queue: 1
    rings: *rings
