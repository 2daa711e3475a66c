ring_bench = executable('ring-bench', 'ring_bench.cpp', 'closed_loop.cpp', dependencies: [nf_core, host_core, cli11])
subdir('peers')
