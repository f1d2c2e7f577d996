tasks_needs = [unwind_dep, symbols_dep, runtimes_dep, jit_dep]
tasks_lib = static_library('tasks',
  'address_space.c',
  'causes.c',
  'cgroup_paths.c',
  'early_open.c',
  'kernel_frames.c',
  'locate_data.c',
  'proc_request.c',
  'proc_scan.c',
  'process.c',
  'resolve.c',
  'saved_stacks.c',
  'sleepers.c',
  'tasks.c',
  'vma.c',
  'walk.c',
  dependencies: tasks_needs)
tasks_dep = declare_dependency(link_with: tasks_lib, dependencies: tasks_needs)
