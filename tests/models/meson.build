foreach name : ['clients', 'exports', 'faults', 'refusals', 'shapes', 'tutorial']
  test('models_' + name, find_program('./python'),
    args: [pytest, '--junit-xml', test_results / f'models_@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: [programs, build_models ? margay_model_runner : []],
    suite: 'models',
    timeout: 300,
  )
endforeach
