pmu_lib = static_library('pmu',
  'record.c',
  dependencies: base_dep)
pmu_dep = declare_dependency(link_with: pmu_lib, dependencies: base_dep)
