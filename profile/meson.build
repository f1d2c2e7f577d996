profile_lib = static_library('profile',
  'frame_table.c',
  'profile.c',
  'stack_store.c',
  dependencies: symbols_dep)
profile_dep = declare_dependency(link_with: profile_lib, dependencies: symbols_dep)
