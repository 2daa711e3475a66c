# The experiments of Lynx (Tork, Maudlej and Silberstein, ASPLOS 2020): one DPU before two GPU servers.
# docs/configuration.md lists every key.
#
# Put this file and one key (umask 077; openssl rand -hex 32 > margay.key) on all three machines, and run:
#   margay-host --config lynx.yaml --name gpu0    # and --name gpu1 on the other server
#   margay-nf -l 0 -- --config lynx.yaml
# Then, from a client:
#   sockperf under-load -i 198.18.0.2 -p 11111 -m 64 --mps 100000    # busy_wait
#   sockperf ping-pong  -i 198.18.0.2 -p 11112 -m 800                # lenet
# yaml-language-server: $schema=margay.schema.json
version: 1
idle: poll

network:
  address: 198.18.0.2/24

x-gpu-server: &gpu-server
  link: verbs
  backend: cuda
  key_file: margay.key

hosts:
  - {<<: *gpu-server, name: gpu0, endpoint: "198.19.0.1:7471"}  # the server's RDMA interface
  - {<<: *gpu-server, name: gpu1, endpoint: "198.19.0.2:7471"}

services:
  - name: busy_wait
    udp_port: 11111
    kernel: busy_wait
    framing: sockperf
    args: {microseconds: 100}  # vary it to stand for other kernels
  - name: lenet
    udp_port: 11112
    kernel: lenet
    framing: sockperf
    header_bytes: 16           # and 784 pixels make sockperf's 800 bytes

# A lenet worker takes a whole multiprocessor, and a dozen busy_wait workers or more share one. So each
# server's workers fit a GPU of 20 multiprocessors; give a larger GPU more lenet workers.
groups:
  - lcore: 0
    queue: 0
    rings:
      - {service: busy_wait, host: gpu0, count: 120}
      - {service: busy_wait, host: gpu1, count: 120}
      - {service: lenet, host: gpu0, count: 8}
      - {service: lenet, host: gpu1, count: 8}
