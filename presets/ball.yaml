# Our protocol under the SAWAR paper's threat, in which eps also moves the 0/1 columns of categories.
faults: []
threat: {category_changes: null}
