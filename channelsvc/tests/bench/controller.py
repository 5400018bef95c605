"""The shipped API and conductor, on RabbitMQ and MariaDB."""

import pathlib

from channelsvc.tests import servers
from channelsvc.tests.deployment import Deployment

DATABASE = "channelsvc"


class Controller(Deployment):
    """Everything but the conductor is running once this is made."""

    database_settings: tuple[str, ...] = ()

    def __init__(self, directory: pathlib.Path, config: str = "") -> None:
        super().__init__(directory)
        self.broker = servers.RabbitMQ(directory=directory / "rabbitmq")
        self.database = servers.MariaDB(directory=directory / "mariadb")
        self.database.settings = self.database_settings
        for server in self.broker, self.database:
            server.prepare()
            server.launch()
        self.database.wait()
        url = self.database.create_database(DATABASE)
        self.configure(
            f"[DEFAULT]\ntransport_url = {self.broker.url}",
            f"[database]\nconnection = {url}",
            config,
        )
        self.sync_database()
        self.broker.wait()
        self.conductor = self.program("conductor")
        self.api = self.program("api", ready=self.answers)
        self.api.start()
