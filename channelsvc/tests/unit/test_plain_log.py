"""The relay logs as oslo.log would, though it does not load it."""

import logging
import subprocess
import sys

from oslo_config import cfg
from oslo_log import formatters, log

from channelsvc.cmd import plain_log
from channelsvc.tests import base


class FormatTest(base.TestCase):
    def test_each_line_is_oslos(self):
        conf = cfg.ConfigOpts()
        log.register_options(conf)
        conf([], default_config_files=[])
        oslos = formatters.ContextFormatter(
            datefmt=conf.log_date_format, config=conf
        )
        try:
            raise OSError("first line\nsecond line")
        except OSError:
            failure = sys.exc_info()
        for level in logging.DEBUG, logging.INFO, logging.ERROR:
            for error in None, failure:
                record = logging.LogRecord(
                    "a.b", level, "/a/b.py", 7, "%d%%", (5,), error, "call"
                )
                record.context = {}  # Whatever this thread's may be.
                ours = plain_log.Formatter().format(record)
                self.assertEqual(oslos.format(record), ours)


class ChoiceTest(base.TestCase):
    def test_only_other_logging_options_load_oslo(self):
        code = """if True:
            import logging, sys
            from channelsvc.cmd import relay
            from channelsvc.relay.supervisor import main
            main.run = lambda settings, _: logging.getLogger("x").debug(
                "%s %s", settings.workers, "oslo_config" in sys.modules
            )
            relay.main()
        """
        for option, expected in [
            ("", " DEBUG x [-] 3 False "),
            ("use_json = true", '"message": "3 True"'),
        ]:
            path = self.write_file(
                f"[DEFAULT]\ndebug = true\n{option}\n[relay]\nworkers = 3\n"
            )
            command = [sys.executable, "-c", code, "--config-file", path]
            self.assertIn(
                expected, subprocess.check_output(command, text=True)
            )

    def test_it_says_so_if_the_reading_process_is_killed(self):
        code = """if True:
            import os, sys
            from channelsvc.cmd import relay
            relay._read = lambda _: os.kill(os.getpid(), 9)
            sys.exit(relay.main())
        """
        command = [sys.executable, "-c", code]
        ended = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(1, ended.returncode)
        self.assertIn("was ended by signal 9", ended.stderr)
