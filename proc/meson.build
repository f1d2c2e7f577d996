proc_lib = static_library('proc',
  'cgroup.c',
  'mapped_file.c',
  'memory.c',
  'rights.c',
  'signals.c',
  'source_file.c',
  'task.c',
  'thread_list.c',
  'timed_read.c',
  dependencies: base_dep)
proc_dep = declare_dependency(link_with: proc_lib, dependencies: base_dep)
