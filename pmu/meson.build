pmu_lib = static_library('pmu',
  'record.c',
  'replay/features.c',
  'replay/header.c',
  'replay/player.c',
  'replay/recording.c',
  'replay/slots.c',
  'replay/window.c',
  dependencies: base_dep)
pmu_dep = declare_dependency(link_with: pmu_lib, dependencies: base_dep)
