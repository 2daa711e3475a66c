"""Runs margay on a private virtual network, for the tests, the demo and the benchmarks.

For example:

    from rig import config, namespace, programs, sockperf, wire

    namespace.enter()
    with namespace.scratch() as folder, wire.veth() as link:
        path = config.write(folder, [config.service("echo", 11111, "sockperf")])
        with programs.host(path), programs.nf(path, link) as nf:
            nf.wait_for_host()
            print(sockperf.run("ping-pong", 11111))
        print(nf.ledger())
"""
