# The flame graph's script, as the bytes of a C array.
flamegraph_script = custom_target('flamegraph.inc',
  input: 'views/flamegraph.js',
  output: 'flamegraph.inc',
  command: ['sh', '-ec', 'bytes=$(od -An -v -tu1 "$0"); printf "%s," $bytes', '@INPUT@'],
  capture: true)

# report.html without its profile, in the same form. main.js runs, so it comes last.
page = custom_target('page.inc',
  input: ['page/page.html', 'page/page.css', 'page/profile.js', 'page/view.js', 'page/query.js',
    'page/call_tree.js', 'page/dom.js', 'page/colours.js', 'page/flames.js', 'page/timeline.js',
    'page/functions.js', 'page/details.js', 'page/heading.js', 'page/controls.js', 'page/main.js'],
  output: 'page.inc',
  command: [files('page/join.py'), '@INPUT@'],
  capture: true)

report_lib = static_library('report',
  'call_tree.c',
  'causes.c',
  'format.c',
  'group_keys.c',
  'notes.c',
  'page/page.c',
  'report.c',
  'sample_fields.c',
  'stolen.c',
  'stream/cookies.c',
  'stream/oprofile.c',
  'stream/perf.c',
  'stream/perf_records.c',
  'stream/perf_tasks.c',
  'stream/text.c',
  'views/flame_layout.c',
  'views/flamegraph.c',
  'views/folded.c',
  'views/metrics.c',
  'views/pprof.c',
  'views/summary.c',
  'views/tables.c',
  flamegraph_script,
  page,
  dependencies: [profile_dep, dependency('zlib')])
report_dep = declare_dependency(link_with: report_lib, dependencies: profile_dep)
