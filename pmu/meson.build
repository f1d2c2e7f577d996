# libpfm4 is loaded on first use, so only its header is needed here.
cc.has_header('perfmon/pfmlib.h', required: true)
dl = cc.find_library('dl', required: false)

pmu_lib = static_library('pmu',
  'describe.c',
  'detect.c',
  'device.c',
  'event.c',
  'model.c',
  'names.c',
  'pfm.c',
  'pmu.c',
  'probes.c',
  'program.c',
  'record.c',
  'refusal.c',
  'replay/features.c',
  'replay/header.c',
  'replay/player.c',
  'replay/recording.c',
  'replay/slots.c',
  'replay/window.c',
  'terms.c',
  'tracepoints.c',
  dependencies: base_dep)
pmu_dep = declare_dependency(link_with: pmu_lib, dependencies: [base_dep, dl])
