cmocka = dependency('cmocka')
wrap_allocation = declare_dependency(
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=strdup')

# One line a test, sorted: tests/unit/FOLDER/NAME.c, and what it links with.
unit_tests = [
  ['base/containers', base_dep],
  ['base/parse', base_dep],
  ['base/section', base_dep],
  ['base/settings_file', base_dep],
  ['base/text', base_dep],
  ['buffer/merge', buffer_dep],
  ['cli/decoder', legacy_dep],
  ['cli/kernel', legacy_dep],
  ['cli/request', push_dep],
  ['cli/split', push_dep],
  ['elf/go_table', worker_dep],
  ['elf/index', worker_dep],
  ['elf/probe_offset', worker_dep],
  ['elf/unwind_table', [worker_dep, dependency('libdw')]],
  ['elf/worker_client', worker_dep],
  ['elf/worker_faults', [worker_dep, wrap_allocation]],
  ['elf/x86_frames', worker_dep],
  ['pmu/event', pmu_dep],
  ['pmu/model_risc', pmu_dep],
  ['pmu/model_x86', pmu_dep],
  ['profile/frame_table', profile_dep],
  ['profile/stack_store', profile_dep],
  ['profile/timeline', profile_dep],
  ['profiler/pipeline', profiler_dep],
  ['profiler/recorder', profiler_dep],
  ['profiler/sections', profiler_dep],
  ['profiler/stack_cache', base_dep],
  ['report/oprofile', report_dep],
  ['report/perf', [report_dep, sources_dep]],
  ['report/report', [report_dep, dependency('zlib')]],
  ['report/report_faults', [report_dep, wrap_allocation]],
  ['report/symbolized', report_dep],
  ['report/text', report_dep],
  ['sources/dither', sources_dep],
  ['sources/pairing', sources_dep],
  ['sources/perf_record', sources_dep],
  ['sources/replay', sources_dep],
  ['sources/source', sources_dep],
  ['symbols/image', symbols_dep],
  ['symbols/jitdump', symbols_dep],
  ['symbols/quota', symbols_dep],
  ['symbols/text_sources', symbols_dep],
  ['tasks/address_space', tasks_dep],
  ['tasks/causes', tasks_dep],
  ['tasks/tasks', tasks_dep],
  ['tasks/live', tasks_dep],
  ['unwind/native', [unwind_dep, worker_dep]],
  ['unwind/native_steps', [unwind_dep, worker_dep, dependency('libdw')]],
]
foreach unit : unit_tests
  program = executable(unit[0].underscorify(), unit[0] + '.c', dependencies: [cmocka, unit[1]])
  test(unit[0], program, timeout: 120)
endforeach
