# libpfm4 is loaded on first use, so only its header is needed here.
cc.has_header('perfmon/pfmlib.h', required: true)

traceevent = dependency('libtraceevent', include_type: 'system')

pmu_lib = static_library('pmu',
  'branches.c',
  'describe.c',
  'device.c',
  'event.c',
  'evsel.c',
  'filter.c',
  'filter_text.c',
  'group.c',
  'hybrid.c',
  'models/amd.c',
  'models/arm.c',
  'models/common.c',
  'models/detect.c',
  'models/find_device.c',
  'models/ibs.c',
  'models/intel.c',
  'models/known.c',
  'models/mmcr.c',
  'models/power.c',
  'models/x86.c',
  'names.c',
  'open_errors.c',
  'perf_open.c',
  'pfm.c',
  'pmu.c',
  'probes.c',
  'terms.c',
  'trace_format.c',
  'tracepoints.c',
  'uprobe_event.c',
  dependencies: [base_dep, traceevent])
pmu_dep = declare_dependency(link_with: pmu_lib, dependencies: [base_dep, dl, traceevent])
