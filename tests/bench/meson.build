# What tools/bench runs beside the profilers and the workloads.
foreach name : ['bare', 'churner', 'mapper', 'metered']
  executable(name, name + '.c', dependencies: base_dep)
endforeach
executable('manycpus', 'manycpus.c', dependencies: profiler_dep)
