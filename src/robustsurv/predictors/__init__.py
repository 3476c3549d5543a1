"""Fitted models as functions of encoded rows: what attacks and certificates work on."""
