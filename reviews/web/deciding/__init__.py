"""The one form on which reviews and outside agents' approvals are decided."""
