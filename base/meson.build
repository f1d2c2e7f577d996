base_lib = static_library('base',
  'arena.c',
  'cpuset.c',
  'error.c',
  'file.c',
  'parse.c',
  'segments.c',
  'table.c',
  'text.c',
  'thread.c',
  'vector.c',
  include_directories: top,
  dependencies: dependency('libxxhash').partial_dependency(compile_args: true))
base_dep = declare_dependency(link_with: base_lib, include_directories: top, dependencies: threads)
