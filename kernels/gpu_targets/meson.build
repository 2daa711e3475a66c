# nvcc's flags for the GPUs that `gpu_archs` names.
gpu_archs = get_option('gpu_archs')
portable_arch = gpu_archs.length() > 0 ? gpu_archs[-1] : ''
if gpu_archs == ['auto']
  gpu_archs = ['75', '80', '90']
  # The driver compiles this one for any later GPU, which that of 120 would not do for 110.
  portable_arch = '90'
  known_archs = nvcc.found() ? run_command(nvcc, '--list-gpu-code', check: true).stdout().split() : []
  foreach arch : ['100', '120']
    if f'sm_@arch@' in known_archs
      gpu_archs += arch
    endif
  endforeach
endif

gpu_target_flags = []
foreach arch : gpu_archs
  if arch == 'native'
    gpu_target_flags += '-arch=native'
  else
    gpu_target_flags += f'-gencode=arch=compute_@arch@,code=sm_@arch@'
    if arch == portable_arch
      gpu_target_flags += f'-gencode=arch=compute_@arch@,code=compute_@arch@'
    endif
  endif
endforeach
