cmocka = dependency('cmocka')
wrap_allocation = declare_dependency(
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=strdup')

# One line a test, sorted: tests/unit/NAME.c, and the folder that it tests.
unit_tests = [
  ['buffer', buffer_dep],
  ['catalog', report_dep],
  ['containers', base_dep],
  ['decoder', legacy_dep],
  ['digits', base_dep],
  ['dither', pmu_dep],
  ['event_names', pmu_dep],
  ['index', worker_dep],
  ['indexer', worker_dep],
  ['legacy_kernel', legacy_dep],
  ['model_risc', pmu_dep],
  ['model_x86', pmu_dep],
  ['name_sources', symbols_dep],
  ['parse', base_dep],
  ['perf_encoder', [report_dep, pmu_dep]],
  ['probe_offsets', worker_dep],
  ['push_request', push_dep],
  ['push_split', push_dep],
  ['quotas', symbols_dep],
  ['recent', base_dep],
  ['record', pmu_dep],
  ['recorder', profiler_dep],
  ['replay', pmu_dep],
  ['report_faults', [report_dep, wrap_allocation]],
  ['reports', [report_dep, dependency('zlib')]],
  ['settings_file', base_dep],
  ['shortcut', pmu_dep],
  ['space', symbols_dep],
  ['tasks', symbols_dep],
  ['tasks_live', symbols_dep],
  ['text', base_dep],
  ['text_encoder', report_dep],
  ['unwind', worker_dep],
  ['unwind_rows', worker_dep],
  ['unwind_steps', worker_dep],
  ['worker_faults', [worker_dep, wrap_allocation]],
  ['words', report_dep],
]
foreach unit : unit_tests
  test(unit[0], executable(unit[0], unit[0] + '.c', dependencies: [cmocka, unit[1]]), timeout: 120)
endforeach
