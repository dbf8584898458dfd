import signal

import pytest

from seedrace.execution.interrupts import Interrupts
from seedrace.storage.lease import Lease
from seedrace.storage.store import Store


@pytest.mark.usefixtures("without_nohup")
@pytest.mark.parametrize(("inherited", "stops"), [(signal.SIG_DFL, True), (signal.SIG_IGN, False)])
def test_a_hangup_is_a_stop_except_under_nohup(tmp_path, inherited, stops):
    signal.signal(signal.SIGHUP, inherited)
    with Interrupts(Lease(Store(tmp_path))) as interrupts:
        signal.raise_signal(signal.SIGHUP)
        assert interrupts.stop == stops
    assert signal.getsignal(signal.SIGHUP) == inherited
