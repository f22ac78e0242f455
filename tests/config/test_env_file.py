import re

import pytest

from speculapro.base.errors import ConfigError
from speculapro.base.settings import DEFAULTS, from_mapping, read_env_file
from tests.support.deployment import ROOT

EXAMPLE = ROOT / "config/speculapro.env"


def test_it_shows_every_setting_with_its_real_default():
    commented = dict(re.findall(r"^#(SP_\w+)=(.*)", EXAMPLE.read_text(), re.MULTILINE))
    assert commented.items() <= DEFAULTS.items()
    assert commented.keys() | read_env_file(EXAMPLE).keys() == DEFAULTS.keys()


def test_it_is_complete_but_for_a_hash_key_of_one_s_own():
    with pytest.raises(ConfigError, match="config: SP_HASH_KEY must be set"):
        from_mapping(read_env_file(EXAMPLE)).require()
    from_mapping(read_env_file(EXAMPLE) | {"SP_HASH_KEY": "k" * 64}).require()
