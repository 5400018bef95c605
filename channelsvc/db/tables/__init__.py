"""The schema: ``intent`` is what users set, ``observed`` what is so."""

import sqlalchemy as sa

metadata = sa.MetaData()
