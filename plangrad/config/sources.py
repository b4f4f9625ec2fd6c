"""How the config names tasks, corpora and demonstrations."""

from plangrad.config.base import UserPath

Source = UserPath
