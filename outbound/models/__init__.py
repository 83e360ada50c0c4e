from outbound.models.copies import Copy

__all__ = ["Copy"]
