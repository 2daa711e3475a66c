"""A released margay-nf does not tell a host how long it waits for a request."""

from faults.test_drains import check_host_drains_for_as_long_as_the_dpu_waits


def test_a_host_answers_what_a_released_dpu_waits_for_whatever_its_own_timeout(site, release):
    site.nf_build = release.build
    check_host_drains_for_as_long_as_the_dpu_waits(site)
