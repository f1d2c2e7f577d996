profile_lib = static_library('profile',
  'copy.c',
  'find_gaps.c',
  'frame_table.c',
  'gaps.c',
  'profile.c',
  'stack_store.c',
  'symbolize.c',
  'symbolized.c',
  'timeline.c',
  dependencies: symbols_dep)
profile_dep = declare_dependency(link_with: profile_lib, dependencies: symbols_dep)
