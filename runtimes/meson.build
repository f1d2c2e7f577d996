# An interpreted language's folder adds its sources here, and its walker below.
runtimes_sources = files(
  'functions.c',
  'language.c',
  'methods.c',
  'namesakes.c',
  'notes.c',
  'perl/layouts.c',
  'perl/perl.c',
  'php/layouts.c',
  'php/php.c',
  'placement.c',
  'python/definitions.c',
  'python/layouts.c',
  'python/lines.c',
  'python/python.c',
  'recognition.c',
  'registry.c',
  'remote.c',
  'repeated_names.c',
  'ruby/layouts.c',
  'ruby/ruby.c',
  'source_rights.c',
  'walker/client.c',
  'walker/reader.c')
foreach language : have_bpf ? ['perl', 'php', 'python', 'ruby'] : []
  runtimes_sources += custom_target(language + '_walker',
    input: language / language + '_walker.bpf.c', kwargs: bpf_skeleton)
endforeach

runtimes_needs = [symbols_dep, sources_dep]
runtimes_lib = static_library('runtimes', runtimes_sources, dependencies: runtimes_needs)
runtimes_dep = declare_dependency(link_with: runtimes_lib, dependencies: runtimes_needs)
subdir('jit')

executable('oprofilefs-walker', 'walker/main.c', dependencies: [runtimes_dep, worker_dep],
  install: true, install_dir: libexec_dir)
