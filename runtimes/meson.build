runtimes_needs = [symbols_dep]
runtimes_lib = static_library('runtimes',
  'methods.c',
  'notes.c',
  dependencies: runtimes_needs)
runtimes_dep = declare_dependency(link_with: runtimes_lib, dependencies: runtimes_needs)
subdir('jit')
