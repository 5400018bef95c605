"""The steps that ``channelsvc-sandbox demo`` shows and checks."""
