WORLD := adapter
WIT := ../../../wit

include ../../../host/templates/python/both/Makefile
