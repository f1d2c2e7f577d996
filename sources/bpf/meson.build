# Defines have_bpf and, if that is true, bpf_skeleton: the arguments of a custom_target that makes
# NAME.bpf.skel.h from NAME.bpf.c. clang and libbpf are needed only while building.
bpf_option = get_option('bpf').require(host_machine.cpu_family() in ['x86_64', 'aarch64'] and
  host_machine.endian() == 'little', error_message: 'the BPF programs are for x86-64 and arm64')
bpf_option = bpf_option.require(cc.has_header_symbol('linux/bpf.h', 'BPF_FUNC_loop'),
  error_message: 'the BPF programs need the headers of Linux 5.17')
clang = find_program('clang', required: bpf_option, native: true)
libbpf = dependency('libbpf', version: '>= 1.0', required: bpf_option, native: true)
have_bpf = clang.found() and libbpf.found()

add_project_arguments('-DOP_HAVE_BPF=@0@'.format(have_bpf.to_int()), language: 'c')
libbpf_headers = []
if have_bpf
  libbpf_headers = ['-idirafter', libbpf.get_variable('includedir')]
  embed = executable('embed', 'embed.c', dependencies: libbpf, native: true)
  bpf_skeleton = {
    'output': '@BASENAME@.skel.h',
    'depfile': '@BASENAME@.skel.h.d',
    'command': [find_program('make-skeleton'), embed, '@INPUT@', '@OUTPUT@', clang,
      '-target', 'bpf', '-O2', '-g', '-ffreestanding', '-Wall', '-Wextra', '-Wno-unused-parameter',
      '-DOP_BPF_' + host_machine.cpu_family().to_upper(), '-I', meson.project_source_root(),
      '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()), libbpf_headers,
      '-idirafter', '/usr/include/@0@-linux-gnu'.format(build_machine.cpu_family())],
  }
endif
