# A cross build cannot ask its programs for their help, and a sanitized program may not start unaided.
can_ask = not meson.is_cross_build() and get_option('b_sanitize') == 'none'

documented = {'margay': margay_cli, 'margay-nf': margay_nf}
if build_host
  documented += {'margay-host': margay_host}
endif

man_pages = []
foreach name, program : documented
  man_pages += custom_target(
    output: name + '.1',
    command: [find_program('make_page.py'), name, meson.project_version(),
              get_option('prefix') / get_option('datadir'), can_ask ? program : []],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endforeach
