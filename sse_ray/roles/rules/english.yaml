# The words that shape a question, by what they do. Words for types and relations are in a graph's vocabulary.

# Openings and closings
polite: [please, kindly, hi, hello, hey, so, thanks, thank you, many thanks, thanks in advance, quick question,
  can you, could you, would you, will you, do you know, do we know, i wonder, i was wondering, i'm wondering,
  i am wondering, i'm curious, i am curious, for me, if you can, if possible, exactly,
  help me, let me know, i'd like to know, i would like to know, i want to know, i need to know, tell me, tell us, check]
which: [which, wich, whcih, what, wat, waht, whats, which of, which one of]
list: [name, list, give, show, find, get, identify, return, enumerate, provide, display, fetch, retrieve, look up,
  build, compile, pull up, search for, suggest, me, us, i need, i want, i'd like, i would like, i'd like to see, i want to see,
  i'm looking for, i am looking for, looking for, i'm interested in, i am interested in, a list of, the list of, list of,
  a full list of, the full list of, a complete list of, the complete list of, the names of, names of, the name of,
  the set of, list out, tell me about, what about, what do you know about, what do we know about,
  what is known about]
count: [how many, how many of, count, count of, the count of, a count of, number of, the number of, total number of,
  the total number of, the total count of, how many unique, number of unique, the number of unique]
exists: [is there, are there, is any, are any, do any, does any, can any, is any of, are any of, do any of, there is,
  there are, do we have]
whether: [whether, if, is it true that, is it the case that, confirm that, is there evidence that,
  is there any evidence that, does the graph say that, does the graph say, does the graph show that]

# Before a noun
article: [a, an, the]
one: [a, an, one, one of, a single, just one, only one, an example of, one example of]
just one: [one, a single, just one, only one]
every: [all, every, each, all of, each of, all three of]
determiner: [a, an, the, any, some, some of, any of, at least one, at least one of, one or more, one of, among, those,
  examples of, known, recorded, reported, listed, documented, available, possible, specific, human, current,
  existing]
some: [some, some of, at least one, at least one of, one or more]
various: [different, distinct]
up to: [up to, just, only]
other: [other, additional, further]
else: [else]
shared: [shared, common, overlapping, in common, share, shares, sharing, mutual]
most: [the most, the largest number of, the greatest number of, the highest number of]
commonest: [most common, most frequent, most commonly, most frequently, most often, commonest,
  the most common, the most frequent]
same: [the same, a common, a shared]
pronoun: [those, ones, the ones, one, any, anything, something, everything]
called: [called, named, known as]

# Around a name
person with: [patient with, patients with, people with, a person with, someone with, somebody with, individuals with,
  those with, a patient who has, patients who have, people who have, someone who has, patients suffering from,
  people suffering from, patients diagnosed with, patients taking, people taking, patients on, if i have, if you have,
  my patient with, pt with, pts with, patient on, patient taking, someone on, someone taking]
person: [patient, patients, pts, sufferers]
# Here "child" and "parent" are people, and no places in a hierarchy.
relative: [child with, child for, child who, child that has, child having, child in, child against, parent with,
  parents with, parent for, parents for, parent who, parents who]
variant of: [mutations in, mutation in, mutations of, mutation of, variants in, variant in, variants of, defects in,
  pathogenic variants in, pathogenic variant in, taking]
with subtypes: [and its subtypes, or its subtypes, with its subtypes, including its subtypes, including subtypes,
  and subtypes, with subtypes, and all its subtypes, and all of its subtypes, with all its subtypes, with all of its subtypes,
  including all its subtypes, including all of its subtypes, including all subtypes, or any of its subtypes,
  and any of its subtypes, or any subtype, or any subtype of it, or one of its subtypes, or a subtype of it,
  and its descendants, or its descendants, or any of its descendants, and all its descendants, and its subclasses,
  of any type, of any kind, of any subtype, in any form, in any of its forms]
any form of: [any form of, any type of, any kind of]
any subtype of: [any subtype of, any of the subtypes of, descendants of, the descendants of, any descendant of]
all subtypes of: [all subtypes of, all the subtypes of, all of the subtypes of, every subtype of, all descendants of,
  all the descendants of]
variant: [mutation, mutations, variant, variants, gene mutations, gene variants]

# Before a verb
be: [is, are, was, were, be, been, being, isn't, aren't, isnt, arent, wasn't, weren't, get, gets]
do: [do, does, did, has, have, had, don't, doesn't, didn't, dont, doesnt, haven't, hasn't, will, would]
modal: [can, could, may, might, should, must, cannot, can't, cant, couldn't, shouldn't, mustn't, ought to]
not: [not, never, neither, nor, without, isn't, aren't, isnt, arent, wasn't, weren't, don't, doesn't, didn't, dont, doesnt,
  haven't, hasn't, cannot, can't, cant, couldn't, shouldn't, mustn't]
doer: [i, you, we, one, doctors, a doctor, clinicians, physicians, people]
both: [both, all]
adverb: [also, too, as well, additionally, still, currently, actually,
  there, known, recorded, reported, listed, documented, available, exist, exists, simultaneously, at the same time,
  at once, either, of those, when mutated, to, in the graph, in this graph, in the knowledge graph, in the database,
  in the data, in your data, according to the graph, in hpo, in primekg, in hetionet, according to hpo,
  according to primekg, according to hetionet, on record, out there]
in order to: [known to, recorded to, reported to, thought to, found to, shown to, able to, used to, use to, given to, give to,
  taken to, take to, prescribed to, prescribe to, approved to, indicated to, licensed to, help, helps, used for, used in,
  approved for, indicated for, indicated in, prescribed for, recorded as, listed as, reported as, known for,
  responsible for, involved in, responsible for the, involved in the]
as: [as, listed as, recorded as, reported as, used as, act as, acts as, serve as, serves as, approved as, indicated as]

# In place of a verb
loose: [associated with, associated to, associate with, associates with, related to, related with, relate to, relates to,
  linked to, linked with, link to, links to, connected to, connected with, tied to, involved in, involved with,
  implicated in, an association with, a link to, associated, related, linked]
of: [of, for, in, against, from, among, across]
with: [with, seen with, occur with, come with]
have: [have, has, having, had, get, develop]
lists: [list, lists, listing, report, reports, carry, carries]
lack: [lack, lacks, lacking, without, with no, have no, has no, having no, don't have, do not have]
between: [shared by, shared between, shared among, shared across, shared with, common to, common between, common in,
  in common between, in common to, in common for, overlap between, overlapping between]
preposition: [in, for, to, with, by, against, on, of, from, at, as]
by: [by, with, using, via, through]

# Between names and between conditions
that: [that, which, who, in which, for which, with which, by which, to which, where, on which, of which]
and: [and, plus]
as well as: [as well as, along with, together with, and also, in addition to]
but: [but, yet, while, whilst, though]
or: [or, and/or, or else]
either: [either, any of, either of, at least one of]
but not: [but not, and not, not, but never, without, but without, and without, but no, and no]
except: [apart from, other than, except, except for, besides, excluding, aside from, not including, not counting,
  but not, in addition to, leaving out, minus, with the exception of]
nor: [nor]
pronouns: [it, no]

# Words that ask for more than a graph can say. They are never taken for part of an unknown name.
beyond: [fewest, least, less, fewer, more, most, than, top, best, worst, better, safe, safer, safest, safely, main, major,
  two, three, four, five, only, just, first, nothing, they, them, their, its, these, this, why, whose, unique, absence of,
  between, usually, typically, commonly, generally, normally, ok, okay, in total, altogether, overall]
