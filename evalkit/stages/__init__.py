"""Stages plan requests and read their results. Only here is a judge's A or B mapped back to an arm."""
